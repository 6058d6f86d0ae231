"""How often a lesson reaches a similar task, and how often an unrelated one. The tasks are model-written.

Usage: python tests/benchmarks/bench_lessons.py
"""

import tempfile
from pathlib import Path

from mini_ork.learning.lessons import lessons_for, replace_lessons
from mini_ork.state.db import Store
from mini_ork.state.lessons import LessonDraft, LessonKind
from mini_ork.state.runs import RunRow

# Each pair is a task and a later one like it, all in one shop's repository.
PAIRS = """\
Fix invoice totals that round half a cent down | Refund totals on an invoice round half cents the wrong way
Fix the CSV export of orders when a field holds a comma | The customer CSV export breaks on fields with quotes
Fix the order list, whose last page is missing | Pagination of the product list drops the last page
Delivery dates are a day off in other time zones | Fix order dates shown a day early in the user's time zone
Add a retry with backoff to the payment webhook | The shipping webhook should retry with backoff on a timeout
Add a migration for a nullable phone column on users | Add a nullable birthday column to users, with a migration
Fix the login rate limit, which never resets | The rate limit on password reset does not reset after its window
The price cache is stale after a product update | Invalidate the stock cache when a product is updated
Fix search for product names with accents | Customer search misses names that have accents
Uploading a large product image runs out of memory | Fix the memory use when a large avatar image is uploaded
Fix the discount being applied twice to an order | A coupon discount is applied twice when the cart is reloaded
Two orders at once can make stock negative | Fix the race that oversells the last item
Fix the login page | Fix the redirect loop on the login page
Fix the invoice email's subject | The subject of the invoice email lacks the number
Add a test for the order API | Add tests for errors in the order API
"""
TEMPLATE = """\
# Task

{}

Keep the public interface as it is. Add a regression test, run the linter and update the changelog.
"""


def run_row(name, folder):
    return RunRow(name, "fix", "fix", name, "", "", "", str(folder), "{}", name, 0, 0)


def shown(earlier, later):
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "state.db"), in_memory=True) as store:
        replace_lessons(
            store, run_row("earlier", folder), earlier, [LessonDraft("coder", LessonKind.FIX, "s", "s", "text")]
        )
        return bool(lessons_for(store, run_row("later", folder), "coder", later))


def main():
    for name, form in (("plain", "{}"), ("on a template", TEMPLATE)):
        pairs = [[form.format(task) for task in line.split(" | ")] for line in PAIRS.splitlines()]
        similar = [shown(*pair) for pair in pairs]
        others = [shown(one[0], task) for one in pairs for other in pairs if other is not one for task in other]
        print(f"{name}: {sum(similar)} of {len(similar)} similar tasks, {sum(others)} of {len(others)} unrelated")


if __name__ == "__main__":
    main()
