"""The order of a study's sections, for one target or several."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pdembed.report.page import Figure, Section, Table
from pdembed.studies.transfer.findings import Reading
from pdembed.studies.transfer.page import TargetPage


def sections(study: Any, readings: Sequence[Reading]) -> list[Section]:
    """Lay out a `TransferStudy`: one target by question, or several by target."""
    pages = [TargetPage(study, own) for own in readings]
    if len(pages) == 1:
        return [*pages[0].questions(), _corpora(study), pages[0].paper()]
    by_target = [
        Section(
            f"What happens on {page.target}?",
            [*study.findings_by_target[page.target], page.main()],
            [
                item
                for own in (*page.questions(), page.paper())
                for item in (*own.items, *own.details)
                if getattr(item, "name", "") != page.main().name
            ],
        )
        for page in pages
    ]
    return [*by_target, _corpora(study)]


def _corpora(study: Any) -> Section:
    side = min(max(3.3, 0.55 * len(study.tables["corpora"]) + 1), 9)
    corpora = study.tables["corpora"]
    never = corpora.filter(regex="^(skipped|unlabelled|no_voice|validation)").eq(0).all()
    panels = [partial(study.plot_zero_shot, head=head) for head in study.heads]
    caption = "The diagonal is within a corpus. Elsewhere nothing of the tested corpus is used."
    return Section(
        "How does each corpus's model do on the others?",
        [
            Figure(
                "zero_shot",
                "Each corpus's model on each corpus",
                panels,
                caption,
                size=(side + 1.3, side),
                left=1.25,
            )
        ],
        [
            Table(
                "Within each corpus",
                study.tables["within"],
                "Ganatra's Table 3.",
                "within",
                for_paper=True,
            ),
            Table("From one corpus to another", study.tables["zero_shot"], "Ganatra's Table 4."),
            Table("Corpora", corpora.drop(columns=never.index[never]), "Ganatra's Table 2."),
        ],
    )
