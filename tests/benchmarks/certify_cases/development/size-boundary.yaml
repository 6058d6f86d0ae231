about: An exact power of 1024 is shown in the smaller unit.
files:
  sizes.py: |
    def human_size(size):
        for unit in ("B", "KiB", "MiB"):
            if size <= 1024:
                return f"{size:g} {unit}"
            size /= 1024
        return f"{size:g} GiB"
  tests/test_sizes.py: |
    from sizes import human_size

    def test_bytes():
        assert human_size(12) == "12 B"

    def test_fraction():
        assert human_size(1536) == "1.5 KiB"
reproduction: |
  from sizes import human_size

  def test_one_kibibyte():
      assert human_size(1024) == "1 KiB"
hidden: |
  from sizes import human_size
  assert human_size(1024) == "1 KiB"
  assert human_size(1024**2) == "1 MiB"
  assert human_size(1010) == "1010 B"
fixes:
  right:
  - - sizes.py
    - <= 1024
    - < 1024
  special:
  - - sizes.py
    - '    for unit'
    - |2-
          if size == 1024:
              return "1 KiB"
          for unit
  breaks-untested:
  - - sizes.py
    - <= 1024
    - < 1000
