"""One self-contained HTML page, with its tables, figures and methods in files beside it."""

import base64
import hashlib
import io
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

import pandas as pd

from pdembed import __version__
from pdembed.errors import PdembedError
from pdembed.report.figures import Figure, rendered
from pdembed.report.text import as_latex, has_results, readable, with_footnotes, write_csv
from pdembed.saving import require_replaceable

__all__ = ["Figure", "Report", "Section", "Table", "file_name", "write_report"]

NOTICE = (
    "For research only. pdembed is not a medical device, and nothing here can diagnose or rule "
    "out any disease in any person. Label 1 is called 'patient', whatever it means in a corpus."
)
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "matplotlib")
# Near the top of every report of every release.
_MARK = b'<p class="caption">For research, never for diagnosis.'


@dataclass(frozen=True, eq=False)
class Table:
    """A table on the page, without its index. See `text.readable` for how columns are shown.

    With a ``name`` it is also written to ``tables/<name>.csv``, and ``for_paper`` to
    ``manuscript/``.
    """

    title: str
    frame: pd.DataFrame
    caption: str = ""
    name: str = ""
    for_paper: bool = False


Item = str | Table | Figure


@dataclass(frozen=True, eq=False)
class Section:
    """A question, then plain paragraphs, tables and figures. The ``details`` are folded away."""

    title: str
    items: Sequence[Item]
    details: Sequence[Item] = ()


@dataclass(frozen=True, eq=False)
class Report:
    """All that follows a result's findings.

    ``methods`` holds paragraphs by their headings, and ``files`` more tables to write as CSV.
    """

    sections: Sequence[Section]
    participants: pd.DataFrame
    methods: Mapping[str, str]
    files: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    settings: Mapping[str, object] = field(default_factory=dict)


def write_report(
    folder: Path,
    title: str,
    findings: Sequence[str],
    headline: pd.DataFrame,
    forest: Figure,
    notes: Sequence[str],
    report: Report,
) -> Path:
    """Write the page and its files, and return the page's path."""
    import jinja2

    folder = folder.expanduser()
    main = Table("Main results", headline, "Brackets hold 95% intervals.", "headline", True)
    people = Table("Participants", report.participants, "Age is in years.", "participants", True)
    sections = [*report.sections, Section("Who took part?", [people])]
    items = [main, forest, *(item for own in sections for item in (*own.items, *own.details))]
    tables = [item for item in items if isinstance(item, Table) and item.name]
    for_paper = [table for table in tables if table.for_paper and has_results(table.frame)]
    contents: dict[str, bytes | str] = {"methods.md": _markdown(report.methods)}
    for name, frame in ({table.name: table.frame for table in tables} | dict(report.files)).items():
        write_csv(frame, text := io.StringIO())
        contents[f"tables/{file_name(name)}.csv"] = text.getvalue()
    for table in for_paper:
        contents[f"manuscript/{file_name(table.name)}.tex"] = as_latex(
            table.frame, f"{table.title}. {table.caption}"
        )
    images = {}
    for figure in (item for item in items if isinstance(item, Figure) and item.panels):
        png, pdf = rendered(figure)
        contents |= {
            f"figures/{file_name(figure.name)}.{kind}": own
            for kind, own in (("png", png), ("pdf", pdf))
        }
        images[figure] = base64.b64encode(png).decode()
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pdembed.report", ""), autoescape=True, trim_blocks=True
    )
    templates.globals.update(with_footnotes=with_footnotes, readable=readable)
    contents["manuscript/tables.html"] = templates.get_template("word.html.jinja").render(
        tables=for_paper
    )
    contents["report.html"] = templates.get_template("page.html.jinja").render(
        title=title,
        findings=findings,
        forest=forest,
        notes=notes,
        sections=[own for own in map(_without_blanks, sections) if own.items or own.details],
        images=images,
        methods=report.methods,
        settings={**report.settings, "versions": _versions(), "files": ", ".join(contents)},
        notice=NOTICE,
    )
    _write(folder, contents)
    return folder / "report.html"


def require_report_folder(folder: Path) -> None:
    """Refuse a folder whose ``report.html`` is somebody else's."""
    require_replaceable(folder / "report.html", "a report of pdembed", lambda start: _MARK in start)


def _write(folder: Path, contents: Mapping[str, bytes | str]) -> None:
    """Write the files, having checked that each one that exists is an earlier report's."""
    page = folder / "report.html"
    require_report_folder(folder)
    try:
        earlier = page.read_text("utf-8", "replace") if page.exists() else ""
        earlier = re.sub(r"base64,[^\"]*", "", earlier)
        for name in contents.keys() - {page.name}:
            # The first release listed its tables without their folder, and its figures as PDF.
            if not any(
                own in earlier
                for own in (name.removeprefix("tables/"), name.replace(".png", ".pdf"))
            ):
                require_replaceable(folder / name, "part of an earlier report", lambda start: False)
        # The page first: it is what tells a later run that the other files are ours.
        for name, content in sorted(contents.items(), key=lambda item: item[0] != page.name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(
                content.encode(errors="replace") if isinstance(content, str) else content
            )
    except OSError as error:
        raise PdembedError(
            f"The report cannot be written to {folder}: {error}. Name another folder."
        ) from error


def _without_blanks(section: Section) -> Section:
    def kept(items: Sequence[Item]) -> list[Item]:
        return [
            own
            for own in items
            if (
                has_results(own.frame)
                if isinstance(own, Table)
                else isinstance(own, str) or own.panels
            )
        ]

    return Section(section.title, kept(section.items), kept(section.details))


def _markdown(methods: Mapping[str, str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*\[\]<>])", r"\\\1", text)

    return "# Methods\n" + "".join(
        f"\n## {name}\n\n{escaped(text)}\n" for name, text in methods.items()
    )


def file_name(name: str) -> str:
    """Make text safe as a file's name on any system, keeping different texts apart."""
    safe = re.sub(r"[^a-z0-9_-]+", "_", name.lower())[:80]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _versions() -> str:
    ours = {"pdembed": __version__, "Python": platform.python_version()}
    versions = ours | {name: metadata.version(name) for name in LIBRARIES}
    return ", ".join(f"{name} {version}" for name, version in versions.items())
