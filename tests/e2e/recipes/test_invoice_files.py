"""invoice-audit on files as spreadsheets save them."""

import runpy
from decimal import Decimal
from unittest.mock import patch

import pytest

from mini_ork.errors import MiniOrkError
from support.projects import CHECKOUT

RECIPE = CHECKOUT / "recipes/invoice-audit"
CLEAN = (RECIPE / "sample/invoices.csv").read_text()
HEADER = CLEAN.splitlines()[0]


@pytest.fixture
def audit(tmp_path):
    with (
        patch("mini_ork.cli.execute_handlers.register_node_handler"),
        patch("mini_ork.gates.gate_registry.register_gate_evaluator"),
    ):
        function = runpy.run_path(str(RECIPE / "register.py"))["audit"]

    def audited(text):
        (tmp_path / "in.csv").write_text(text, encoding="utf-8")
        return function(tmp_path / "in.csv", RECIPE / "sample/orders.csv")

    return audited


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Total,,,154,753.20,2920.50\n",
        CLEAN + ",,,,Total:,2920.50\n,,,,,2920.50\n",
        CLEAN.replace("INV-105", ",Cable supplier Total,,55,,408.50\nINV-105"),
        "sep=;\nMärz; 2026\n\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1314,00", "1.314,00 €"),
        CLEAN.replace(",", "\t").replace("unit_price", "Unit Price").replace("PO-4", "po-4\u00a0"),
        CLEAN.replace("1314.00", '"$1,314.00"').replace("4.25", "4.25E+00").replace("INV-104", f"{HEADER}\nINV-104"),
    ],
)
def test_an_export_gives_the_bill_of_the_clean_file(audit, text):
    assert audit(text) == audit(CLEAN) and audit(text)["total"] == Decimal("823.50")


def test_a_vendor_named_total_and_a_credit_note_are_billed(audit):
    assert audit(f"{HEADER}\nA,Total,,1,50,50\nB,Total,,-1,20,(20.00)\n")["total"] == 30


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN + "Total,,,,,3000.00\n", "line 9: the total 3000.00 is not the sum"),
        (CLEAN + "Summe,,,154,753.20,2920.50\n", "line 9 has no vendor"),
        (f"{HEADER}\nA,B,C,1,1.250,1.250\n", "'1.250' may hold decimals or thousands"),
        (CLEAN.replace("219.00", '"219,00"'), "line 3: the unit_price '219,00'"),
        (CLEAN.replace("219.00", "$219.00").replace("31.50", "€31.50"), "line 8 is in €"),
        (CLEAN.replace("INV-106", "4.5E+11"), "line 8: a spreadsheet has rounded"),
        (CLEAN.replace("Desk", '"Desk'), "not CSV after line 2"),
        (CLEAN.replace("total", "total,Total"), "two columns named total"),
        (CLEAN.replace("vendor", "firm").replace(",", ";"), "has no column vendor$"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(audit, text, words):
    with pytest.raises(MiniOrkError, match=words):
        audit(text)
