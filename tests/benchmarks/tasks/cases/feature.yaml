about: Add an option to a command, with tests and a line of docs
prompt: >-
  Add `--tag TAG` to `todo list`, to show only the items with that tag, in any case. Given more than
  once, an item must have all of them. Items keep their numbers. Add tests, and document it.
files:
  Makefile: "test:\n\tpython3 -m unittest -q\n"
  README.md: |
    # todo

    | Command | Does |
    | --- | --- |
    | `python3 -m todo add TEXT` | Adds an item. A word such as `#home` is a tag. |
    | `python3 -m todo list` | Numbers the items. |

    `--file PATH`, before the command, names another list than `todo.txt`.
  todo/__init__.py: ""
  todo/__main__.py: |
    import sys

    from .cli import main

    print(main(sys.argv[1:]), end="")
  todo/items.py: |
    from pathlib import Path


    def load(path):
        return Path(path).read_text().splitlines() if Path(path).exists() else []


    def add(path, text):
        with open(path, "a") as file:
            print(text, file=file)


    def tags(item):
        return {word[1:] for word in item.split() if word.startswith("#")}
  todo/cli.py: |
    from argparse import ArgumentParser

    from . import items


    def main(words):
        parser = ArgumentParser("todo")
        parser.add_argument("--file", default="todo.txt")
        commands = parser.add_subparsers(dest="command", required=True)
        commands.add_parser("add").add_argument("text")
        commands.add_parser("list")
        options = parser.parse_args(words)
        if options.command == "add":
            items.add(options.file, options.text)
            return ""
        numbered = enumerate(items.load(options.file), 1)
        return "".join(f"{number}. {item}\n" for number, item in numbered)
  tests/__init__.py: ""
  tests/test_cli.py: |
    import tempfile
    import unittest

    from todo.cli import main


    class Commands(unittest.TestCase):
        def setUp(self):
            folder = tempfile.TemporaryDirectory()
            self.addCleanup(folder.cleanup)
            self.todo = lambda *words: main(["--file", f"{folder.name}/todo.txt", *words])

        def test_an_added_item_is_listed(self):
            self.todo("add", "sweep #home")
            self.assertEqual(self.todo("list"), "1. sweep #home\n")
check: |
  from todo.cli import main

  write("todo.txt", "sweep #Home\nessay #homework\npaint #home #weekend\n")
  assert main(["list", "--tag", "HOME"]) == "1. sweep #Home\n3. paint #home #weekend\n"
  assert main(["list", "--tag", "home", "--tag", "weekend"]) == "3. paint #home #weekend\n"
  assert main(["list"]).count("\n") == 3
  assert "--tag" in read("README.md")
  run("python3 -m unittest -q")
  # The new tests must notice when the feature is taken away.
  run("git checkout -q start -- todo && ! python3 -m unittest -q")
solution: |
  replace("todo/cli.py", '("list")', '("list").add_argument("--tag", action="append", default=[])')
  replace(
      "todo/cli.py",
      "    numbered = enumerate(items.load(options.file), 1)\n",
      "    wanted = {tag.lower() for tag in options.tag}\n"
      "    every = enumerate(items.load(options.file), 1)\n"
      "    numbered = [(n, item) for n, item in every if wanted <= items.tags(item.lower())]\n",
  )
  replace("README.md", "Numbers the items.", "Numbers the items; with `--tag TAG`, those that have it.")
  write("tests/test_cli.py", read("tests/test_cli.py") + '''
      def test_a_tag_leaves_out_the_others(self):
          self.todo("add", "rest")
          self.todo("add", "sweep #home")
          self.assertEqual(self.todo("list", "--tag", "Home"), "2. sweep #home\\n")
  ''')
