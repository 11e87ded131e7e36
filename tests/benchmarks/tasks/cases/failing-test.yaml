about: Find a bug from a failing test, two modules away from it
prompt: One of the tests fails. Find out why and fix it, without changing the tests.
files:
  Makefile: "test:\n\tpython3 -m unittest -q\n"
  shop/__init__.py: ""
  shop/money.py: |
    """Amounts are whole cents."""


    def parse(text):
        """'12.50' is 1250, and '-0.05' is -5."""
        whole, _, cents = text.strip().partition(".")
        return int(whole) * 100 + int(cents.ljust(2, "0"))


    def show(cents):
        sign = "-" if cents < 0 else ""
        return f"{sign}{abs(cents) // 100}.{abs(cents) % 100:02}"
  shop/lines.py: |
    from dataclasses import dataclass

    from . import money


    @dataclass
    class Line:
        name: str
        count: int
        price: int

        @classmethod
        def from_row(cls, row):
            name, count, price = row.split(";")
            return cls(name, int(count), money.parse(price))
  shop/invoice.py: |
    from . import money
    from .lines import Line


    def total(text):
        lines = [Line.from_row(row) for row in text.splitlines() if row.strip()]
        return money.show(sum(line.count * line.price for line in lines))
  tests/__init__.py: ""
  tests/test_invoice.py: |
    import unittest

    from shop.invoice import total


    class Totals(unittest.TestCase):
        def test_goods(self):
            self.assertEqual(total("tea;2;3.50\ncup;1;12"), "19.00")

        def test_nothing(self):
            self.assertEqual(total(""), "0.00")

        def test_voucher(self):
            self.assertEqual(total("tea;2;3.50\nvoucher;1;-1.25"), "5.75")
check: |
  from shop.money import parse

  assert [parse(t) for t in ("-1.25", "-0.05", "12", "3.5", " -2 ")] == [-125, -5, 1200, 350, -200]
  assert unchanged("tests")
  run("python3 -m unittest -q")
solution: |
  replace(
      "shop/money.py",
      '    return int(whole) * 100 + int(cents.ljust(2, "0"))',
      '    return int(whole + cents.ljust(2, "0"))',
  )
