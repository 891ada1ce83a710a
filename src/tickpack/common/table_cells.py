"""SQL that reads a cell as people and spreadsheets write it. Each `cell` is an expression for its trimmed text."""

NO_NUMBER = "('', 'na', 'n/a', '#n/a', 'nan', 'null', 'none', '?', '-')"
# For each decimal mark: what may stand between the thousands, and the pattern of a number.
GROUPS = {".": r"[, \x{a0}\x{202f}]", ",": r"[. \x{a0}\x{202f}]"}
NUMBERS = {
    mark: rf"[-+]?(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?" for mark, group in GROUPS.items()
}
ANY_NUMBER = "|".join(NUMBERS.values())
CURRENCY = r"\p{Sc}"
SPACES = r"[ \x{a0}\x{202f}]*"
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%n", " %I:%M %p", " %I:%M:%S %p", " %I:%M:%S.%n %p"]
DATES = [
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
]


def filled(column: str) -> str:
    """A column's trimmed text, or NULL where it stands for no value."""
    cell = f"trim({column}::VARCHAR)"
    return f"(CASE WHEN length({cell}) > 4 OR lower({cell}) NOT IN {NO_NUMBER} THEN {cell} END)"


def bare(cell: str, currency: str = CURRENCY) -> str:
    """A number without its currency sign, with its per cent sign as an exponent, and with a plain minus in front."""
    for pattern, replacement in (
        (SPACES + currency + SPACES, ""),
        (rf"(\d){SPACES}%", r"\1e-2"),
        (r"^(?:\x{2212}(.*)|\((.*)\)|(.*)-)$", r"-\1\2\3"),
    ):
        cell = f"regexp_replace({cell}, '{pattern}', '{replacement}')"
    return cell


def number(cell: str, mark: str) -> str:
    """A bare number with this decimal mark, or NULL."""
    regrouped = f"replace(regexp_replace({cell}, '{GROUPS[mark]}', '', 'g'), ',', '.')"
    plain = cell if mark == "." else f"CASE WHEN NOT contains({cell}, '.') THEN {cell} END"
    return f"try_cast(CASE WHEN {cell} SIMILAR TO '{NUMBERS[mark]}' THEN {regrouped} ELSE {plain} END AS DOUBLE)"


def looks_like_number(cell: str) -> str:
    return f"(try_cast({cell} AS DOUBLE) IS NOT NULL OR {bare(cell)} SIMILAR TO '{ANY_NUMBER}')"


def unit(cell: str) -> str:
    """The word after a number, as in 12 kg, or ''."""
    return rf"regexp_extract({cell}, '^[-+]?\d[\d.,]*{SPACES}([^\d.,]+)$', 1)"


def looks_like_time(cell: str) -> str:
    clock = r"([ T]\d+:.*)?"
    return rf"""({cell} SIMILAR TO '(\d+[-/. ]\w+[-/. ]|[A-Z][a-z]+ \d+, )\d+{clock}'
            AND regexp_matches({cell}, '(^|\D)(19|20)\d\d(\D|$)')
        OR {cell} SIMILAR TO '\d\d?(/\d\d?/|-[A-Za-z]{{3}}-)\d\d{clock}')"""


def year_first_time(cell: str) -> str:
    """Microseconds since 1970, or NULL."""
    return rf"epoch_us(CASE WHEN regexp_matches({cell}, '^\d{{4}}') THEN try_cast({cell} AS TIMESTAMPTZ) END)"


def time(cell: str, date: str) -> str:
    """The same for one of `DATES`. A two-digit year, which could be in either century, gives NULL."""
    spaced = rf"regexp_replace({cell}, '(\d)T(\d)', '\1 \2')"
    parsed = f"try_strptime({spaced}, {[date + clock for clock in CLOCKS]})"
    return f"CASE WHEN year({parsed}) >= 1000 THEN epoch_us({parsed}) END"
