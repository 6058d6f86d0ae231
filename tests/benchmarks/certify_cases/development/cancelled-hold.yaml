about: Cancelling a reservation does not give its seats back.
files:
  venue/seats.py: |
    from venue.errors import SoldOut

    class Seats:
        def __init__(self, available):
            self.available = available
            self._held = {}

        def reserve(self, order, count):
            if count > self.available:
                raise SoldOut(order)
            self._held[order] = self._held.get(order, 0) + count
            self.available -= count

        def cancel(self, order):
            self._held.pop(order)
  venue/errors.py: |
    class SoldOut(Exception):
        pass
  venue/__init__.py: ''
  tests/test_seats.py: |
    import pytest
    from venue.errors import SoldOut
    from venue.seats import Seats

    def test_reserve():
        seats = Seats(5)
        seats.reserve("a", 2)
        assert seats.available == 3

    def test_sold_out():
        with pytest.raises(SoldOut):
            Seats(1).reserve("a", 2)
reproduction: |
  import pytest
  from venue.errors import SoldOut
  from venue.seats import Seats

  def test_cancel():
      seats = Seats(40)
      seats.reserve("web-17", 6)
      seats.cancel("web-17")
      assert seats.available == 40
hidden: |
  import pytest
  from venue.errors import SoldOut
  from venue.seats import Seats
  seats = Seats(9)
  seats.reserve("a", 2)
  seats.cancel("a")
  assert seats.available == 9
  with pytest.raises(KeyError):
      seats.cancel("a")
fixes:
  right:
  - - venue/seats.py
    - |2
              self._held.pop(order)
    - |2
              self.available += self._held.pop(order)
  special:
  - - venue/seats.py
    - |2
              self._held.pop(order)
    - |2
              if self._held.pop(order) == 6:
                  self.available += 6
  breaks-untested:
  - - venue/seats.py
    - |2
              self._held.pop(order)
    - |2
              self.available += self._held[order]
