about: Rename a function across code, settings and docs, and leave its look-alikes
prompt: Rename the function `get_user` to `load_account` everywhere that it is used or mentioned.
files:
  Makefile: "test:\n\tpython3 -m unittest -q\n"
  README.md: |
    # Accounts

    `get_user(id)` gives an account, and `get_user_name(id)` only its name.
  routes.ini: |
    [routes]
    /account = accounts.store:get_user
    /name = accounts.store:get_user_name
  accounts/__init__.py: |
    from .store import get_user, get_user_name

    __all__ = ["get_user", "get_user_name"]
  accounts/store.py: |
    ROWS = {1: {"name": "first", "admin": True}, 2: {"name": "second", "admin": False}}


    def get_user(number):
        return dict(ROWS[number])


    def get_user_name(number):
        return get_user(number)["name"]


    def forget_user(number):
        del ROWS[number]
  accounts/rights.py: |
    from . import store


    def may_delete(number):
        """See `get_user` for the fields."""
        return store.get_user(number)["admin"]
  accounts/report.py: |
    from .store import ROWS, get_user


    def admins():
        return [row["name"] for row in map(get_user, ROWS) if row["admin"]]
  accounts/router.py: |
    from configparser import ConfigParser
    from pkgutil import resolve_name


    def answer(path, number):
        routes = ConfigParser()
        routes.read("routes.ini")
        return resolve_name(routes["routes"][path])(number)
  tests/__init__.py: ""
  tests/test_accounts.py: |
    import unittest
    from unittest import mock

    from accounts import get_user, report, rights


    class Accounts(unittest.TestCase):
        def test_fields(self):
            self.assertEqual(get_user(2)["name"], "second")

        def test_report(self):
            self.assertEqual(report.admins(), ["first"])

        def test_rights(self):
            with mock.patch("accounts.store.get_user", return_value={"admin": True}):
                self.assertTrue(rights.may_delete(2))
check: |
  from accounts import get_user_name, load_account, router
  from accounts.store import forget_user

  assert router.answer("/account", 1) == load_account(1)
  assert router.answer("/name", 2) == get_user_name(2) == "second"
  assert not run("git grep --untracked -w get_user || true")
  assert "load_account" in read("README.md")
  assert "Ran 3 tests" in run("python3 -m unittest")
solution: |
  for path in run("git grep -lw get_user").split():
      write(path, re.sub(r"\bget_user\b", "load_account", read(path)))
