"""The report as one HTML page with no script. Every text passes through `escape`, and every table has a limit."""

from collections.abc import Iterable

from coralsim.charts import escape
from coralsim.profile.figures import Figures
from coralsim.profile.views import pictures, tables, terminal
from coralsim.profile.views.tables import Table
from coralsim.text import shortened

_ROWS = 15
_LISTED_FUNCTIONS = 8
_LISTED_ROWS = 3000
_LONGEST_CELL = 160
_LONGEST_NAME = 56
_HALF_WIDTH = 468

_STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; color: #252b33; background: #fff; max-width: 960px; margin: 28px auto;
  padding: 0 16px; overflow-wrap: anywhere }
h1 { font-size: 20px; margin: 0 0 14px }
h2 { font-size: 16px; margin: 28px 0 8px }
svg { max-width: 100%; height: auto }
.row { display: flex; flex-wrap: wrap; gap: 0 24px }
.row > * { flex: 1 1 400px; min-width: 0 }
.verdicts { display: flex; flex-wrap: wrap; gap: 12px; margin: 0 }
.verdicts div { flex: 1 1 200px; background: #f3f6fa; border-radius: 6px; padding: 10px 14px }
.verdict { font-size: 17px; border-left: 5px solid #3f9d6b; background: #eef7f2; padding: 12px 16px }
.verdict.bad { border-color: #d2504b; background: #fbefee }
.facts { display: grid; grid-template-columns: max-content 1fr; gap: 3px 18px }
.facts dd { font-size: 14px }
dt, th, .note { color: #5d6773 }
dd { margin: 0; font-size: 15px }
li { margin-bottom: 8px }
.scroll { overflow-x: auto; margin: 10px 0 16px }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 3px 14px 3px 0; white-space: pre; border-bottom: 1px solid #e6e9ed }
th { font-weight: 600 }
th:last-child, td:last-child { width: 99% }
.r { text-align: right }
.code td:last-child, code, pre { font: 12.5px ui-monospace, monospace }
.code td:last-child { white-space: pre-wrap; min-width: 240px }
.wrapped td:nth-child(2) { white-space: normal; min-width: 240px }
.narrow th { white-space: normal; overflow-wrap: normal; vertical-align: bottom }
.listing td { border: 0; padding-block: 0 }
.listing .source td { color: #5d6773; padding-top: 4px }
pre { overflow-x: auto }
summary { cursor: pointer; font-size: 16px; font-weight: 600; margin-top: 16px }
"""


def document(title: str, parts: Iterable[str]) -> str:
    body = "\n".join(parts)
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n{body}\n</body>\n</html>\n"
    )


def element(tag: str, text: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{tag}{attribute}>{escape(text)}</{tag}>"


def _prose(text: str) -> str:
    """The text as HTML, in which whatever stands between backticks is code."""
    return "".join(element("code", part) if index % 2 else escape(part) for index, part in enumerate(text.split("`")))


def table_html(table: Table, kind: str = "") -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        texts = [cell[:_LONGEST_CELL] for cell in cells]
        # A name must leave room for the numbers after it.
        texts[:-1] = [shortened(text, _LONGEST_NAME) for text in texts[:-1]]
        parts = [element(tag, text, "r" * (align == ">")) for text, align in zip(texts, table.align, strict=True)]
        # A table that ends in numbers gets an empty column to take the spare width.
        spare = element(tag, "") if table.align[-1] == ">" else ""
        return ("<tr>" if texts[0] else '<tr class="source">') + "".join(parts) + spare + "</tr>\n"

    rows = "".join(row("td", cells) for cells in table.rows)
    return (
        f'<div class="scroll"><table class="{kind}">\n{row("th", table.headings)}{rows}</table></div>' if rows else ""
    )


def _findings(report: Figures) -> str:
    items = "".join(
        f"<li>{element('b', each.message)} {each.cycles:,}{'*' * each.assumed} cycles at stake "
        f"({escape(tables.percent(each.cycles / report.cycles))}).<br>"
        f'<span class="note">{_prose(each.evidence)} {escape(each.advice)}</span></li>\n'
        for each in report.findings
    )
    return f"<h2>Findings</h2>\n<ol>{items}</ol>" if items else ""


def _listing(report: Figures) -> str:
    table = tables.listing(report, {each.name for each in report.functions[:_LISTED_FUNCTIONS]})
    left_out = len(table.rows) - _LISTED_ROWS
    note = element("p", f"{left_out:,} more rows are in coralsim profile --annotate.", "note") if left_out > 0 else ""
    return table_html(table._replace(rows=table.rows[:_LISTED_ROWS]), "code listing") + note


def sections(report: Figures) -> list[str]:
    verdicts = "".join(
        f"<div>{element('dt', name)}{element('dd', text)}</div>" for name, text in tables.verdicts(report)
    )
    return [
        element("h1", tables.heading(report)),
        f'<dl class="verdicts">{verdicts}</dl>',
        _findings(report),
        table_html(tables.what_if_table(report)),
        "<h2>Timeline</h2>",
        pictures.timeline_chart(report).svg(),
        table_html(tables.time_table(report)),
        '<div class="row"><section><h2>Cycles by cause</h2>',
        pictures.cause_chart(report, _HALF_WIDTH).svg(),
        "</section><section><h2>Roofline</h2>",
        pictures.roofline_chart(report, _HALF_WIDTH).svg(),
        element("p", tables.roofline_sentence(report), "note"),
        "</section></div>",
        "<h2>Units and memory</h2>",
        table_html(tables.unit_table(report)),
        table_html(tables.bytes_table(report)),
        "<h2>Hot code</h2>",
        table_html(tables.function_table(report, _ROWS)),
        pictures.flame_chart(report).svg() if len(report.call_tree) > 1 else "",
        table_html(tables.call_table(report, tables.picked_calls(report))),
        table_html(tables.label_table(report, _ROWS)),
        table_html(tables.line_table(report, _ROWS), "code"),
        f"<details><summary>Annotated disassembly of the hottest functions</summary>{_listing(report)}</details>",
        f"<details><summary>Pipeline</summary>{element('pre', terminal.pipeline_view(report))}</details>",
        f'<p class="note">{_prose(tables.footnote(report))}</p>',
    ]


def page_of(report: Figures) -> str:
    return document(f"Profile of {tables.name_of(report)}", sections(report))
