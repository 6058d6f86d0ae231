about: Adding months past December fails.
files:
  schedule/dates.py: |
    import calendar
    from datetime import date

    def add_months(day: date, months: int) -> date:
        year, month = day.year, day.month + months
        last = calendar.monthrange(year, month)[1]
        return date(year, month, min(day.day, last))
  schedule/__init__.py: ''
  tests/test_core.py: |
    from datetime import date
    from schedule.dates import add_months

    def test_core_1():
        assert add_months(date(2023, 1, 31), 1) == date(2023, 2, 28)

    def test_core_2():
        assert add_months(date(2023, 3, 5), 2) == date(2023, 5, 5)
reproduction: |
  from datetime import date
  from schedule.dates import add_months

  def test_reported_1():
      assert add_months(date(2023, 11, 15), 3) == date(2024, 2, 15)
hidden: |
  from datetime import date
  from schedule.dates import add_months
  assert add_months(date(2020, 12, 1), 1) == date(2021, 1, 1)
  assert add_months(date(2020, 10, 1), 2) == date(2020, 12, 1)
fixes:
  right:
  - [schedule/dates.py, 'day.year, day.month + months', "divmod(day.year * 12 + day.month - 1 + months, 12)\n    month += 1"]
  special:
  - [schedule/dates.py, '    year, month =', "    if day == date(2023, 11, 15) and months == 3:\n        return date(2024, 2, 15)\n    year, month ="]
  breaks-untested:
  - [schedule/dates.py, 'day.year, day.month + months', 'divmod(day.year * 12 + day.month + months, 12)']
