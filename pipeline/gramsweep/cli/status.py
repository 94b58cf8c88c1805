"""What `status` does. It is apart from `run`, so as to import little."""

from ..report import summary
from ..store.layout import DONE, FAILED, PENDING
from ..store.reader import Store
from ..sweep import corrections


def show_status(store: str) -> None:
    opened = Store.open(store)
    codes, findings = opened.status(), corrections.review(opened)
    done, pending, failed = (int((codes == code).sum()) for code in (DONE, PENDING, FAILED))
    print(f"{store}: {done:,} done, {pending:,} pending, {failed:,} failed")
    if findings:
        print("due at the next run:", *findings, sep="\n  ")
    for paragraph in summary.reasons(opened.layout.grid, opened.failures):
        print(paragraph)
