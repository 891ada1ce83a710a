"""SQL that reads `cell`, a cell's trimmed text, as people and spreadsheets write it."""

NO_VALUE = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"]
# For each decimal mark: what may stand between the thousands, and the pattern of a number.
GROUPS = {".": r"[, \x{a0}\x{202f}\x27\x{2019}]", ",": r"[. \x{a0}\x{202f}\x27\x{2019}]"}
LAKHS = {".": r"(,\d\d)*", ",": ""}  # as in 12,34,567
NUMBERS = {
    mark: rf"[-+]?(\d+|[1-9]\d{{0,2}}{LAKHS[mark]}({group}\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?"
    for mark, group in GROUPS.items()
}
CURRENCY = r"\p{Sc}"
SPACES = r"[ \x{a0}\x{202f}]*"
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%n", " %I:%M %p", " %I:%M:%S %p", " %I:%M:%S.%n %p"]
DATES = [
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
]

IS_NUMBER = f"(try_cast(cell AS DOUBLE) IS NOT NULL OR cell SIMILAR TO '{'|'.join(NUMBERS.values())}')"
IS_TIME = r"""(cell SIMILAR TO '(\d+[-/. ]\w+[-/. ]|[A-Z][a-z]+ \d+, )\d+([ T]\d+:.*)?'
        AND regexp_matches(cell, '(^|\D)(19|20)\d\d(\D|$)')
    OR cell SIMILAR TO '\d\d?(/\d\d?/|-[A-Za-z]{3}-)\d\d([ T]\d+:.*)?')"""
UNIT = rf"regexp_extract(cell, '^[-+]?\d[\d.,]*{SPACES}([^\d.,]+)$', 1)"  # as in 12 kg, or ''
USUAL_CURRENCY = f"mode(nullif(regexp_extract(cell, '{CURRENCY}'), ''))"
YEAR_FIRST_TIME = r"epoch_us(CASE WHEN regexp_matches(cell, '^\d{4}') THEN try_cast(cell AS TIMESTAMPTZ) END)"


def cells_of(column: str, source: str) -> str:
    """A table of `cell` for a column, with NULL where it stands for no value."""
    return f"""(SELECT CASE WHEN NOT list_contains({NO_VALUE}, lower(text)) THEN text END AS cell
        FROM (SELECT trim({column}::VARCHAR) AS text FROM {source}))"""


def bare(cells: str, currency: str = CURRENCY) -> str:
    """The same with no currency sign, with a per cent sign as an exponent, and with a plain minus in front."""
    changed = "cell"
    for pattern, replacement in (
        (SPACES + currency + SPACES, ""),
        (rf"(\d){SPACES}%", r"\1e-2"),
        (r"^(?:\x{2212}(.*)|\((.*)\)|(.*)-)$", r"-\1\2\3"),
    ):
        changed = f"regexp_replace({changed}, '{pattern}', '{replacement}')"
    is_marked = rf"regexp_matches(cell, '[{CURRENCY}%(\x{{2212}}]|-$')"
    return f"(SELECT * REPLACE (CASE WHEN {is_marked} THEN {changed} ELSE cell END AS cell) FROM {cells})"


def plain_number(column: str) -> str:
    """A column's number as a program writes it, NaN for a program's missing value, and NULL for all else."""
    return f"CASE WHEN {column} IS NULL OR {column}::VARCHAR = 'NA' THEN 'nan' ELSE try_cast({column} AS DOUBLE) END"


def number(mark: str) -> str:
    """A bare number with this decimal mark, or NULL."""
    regrouped = f"replace(regexp_replace(cell, '{GROUPS[mark]}', '', 'g'), ',', '.')"
    plain = "cell" if mark == "." else "CASE WHEN NOT contains(cell, '.') THEN cell END"
    return f"try_cast(CASE WHEN cell SIMILAR TO '{NUMBERS[mark]}' THEN {regrouped} ELSE {plain} END AS DOUBLE)"


def time(date: str) -> str:
    """Microseconds since 1970 for one of `DATES`, or NULL. A year of two digits could be in either century."""
    parsed = rf"try_strptime(regexp_replace(cell, '(\d)T(\d)', '\1 \2'), {[date + clock for clock in CLOCKS]})"
    return rf"CASE WHEN regexp_matches(cell, '^[^:]*\d{{4}}') THEN epoch_us({parsed}) END"
