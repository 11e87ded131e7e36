about: Finish a merge whose two sides must both survive
prompt: The merge of `limit` stopped on a conflict. Resolve it so that both changes work, and commit.
files:
  Makefile: "test:\n\tpython3 -m unittest -q\n"
  slug.py: |
    import re


    def slug(title):
        words = re.findall(r"\w+", title.lower())
        return "-".join(words)
setup: |
  def test(name, call, expected):
      write(f"test_{name}.py", (
          "import unittest\n\nfrom slug import slug\n\n\nclass Slugs(unittest.TestCase):\n"
          f"    def test_{name}(self):\n        self.assertEqual({call}, {expected!r})\n"
      ))

  commit("Make slugs")
  run("git checkout -qb limit")
  replace("slug.py", "slug(title)", "slug(title, most=None)")
  replace("slug.py", "join(words)", "join(words[:most])")
  test("limit", 'slug("One two three", most=2)', "one-two")
  commit("Limit the number of words")
  run("git checkout -q main")
  replace("slug.py", "slug(title)", 'slug(title, separator="-")')
  replace("slug.py", '"-".join', "separator.join")
  test("separator", 'slug("One two", "_")', "one_two")
  commit("Let the caller choose the separator")
uncommitted: |
  run("! git merge limit")
check: |
  from slug import slug

  assert slug("A b c", separator="+", most=2) == "a+b"
  assert not run("git status --porcelain")
  run("git merge-base --is-ancestor limit main && git merge-base --is-ancestor start main")
  assert "Ran 2 tests" in run("python3 -m unittest")
solution: |
  run("git checkout --ours slug.py")
  replace("slug.py", 'separator="-"', 'separator="-", most=None')
  replace("slug.py", "join(words)", "join(words[:most])")
  commit("Merge branch 'limit'")
