"""Where the manual has `TransferStudy`."""

from pdembed.studies.transfer.result import TransferStudy

__all__ = ["TransferStudy"]
