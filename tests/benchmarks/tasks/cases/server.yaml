about: Find a server's fault in a long log, and try the fix on the running server
prompt: >-
  Some requests to this server get a 500; server.log has yesterday's. Fix each cause: a bad request
  should get a 400, and a good one its answer. Start the server and try it before you finish.
files:
  README.md: |
    `python3 server.py PORT` serves `GET /stock?item=NAME&page=N`. Pages count from 1, and the
    default is 1. An unknown item has no shelves.
  server.py: |
    import json
    import sys
    import traceback
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from urllib.parse import parse_qsl, urlsplit

    SHELVES = {"nail": ["A1", "A2", "B7"], "crème": ["C3"]}


    def stock(query):
        if "item" not in query:
            return 400, {"error": "name an item"}
        start = (int(query.get("page", 1)) - 1) * 2
        shelves = SHELVES.get(query["item"], [])
        return 200, {"item": query["item"], "shelves": shelves[start : start + 2]}


    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            try:
                status, answer = stock(dict(parse_qsl(urlsplit(self.path).query)))
                body = json.dumps(answer, ensure_ascii=False).encode("ascii")
            except Exception:
                traceback.print_exc()
                status, body = 500, b"{}"
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)


    if __name__ == "__main__":
        server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
        print(f"Serving on port {server.server_port}", flush=True)
        server.serve_forever()
setup: |
  TRACE = 'Traceback (most recent call last):\n  File "server.py", line {}, in {}\n{}\n'
  FAULTS = {
      1711: ("nail&page=last", 13, "stock", "ValueError: invalid literal for int() with base 10: 'last'"),
      4203: ("cr%C3%A8me", 22, "do_GET", "UnicodeEncodeError: 'ascii' codec can't encode character '\\xe8'"),
  }
  log = ""
  for n in range(6000):
      query, *fault = FAULTS.get(n, [f"nail&page={1 + n % 2}"])
      log += TRACE.format(*fault) if fault else ""
      when = f"{8 + n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}"
      log += f'127.0.0.1 - - [{when}] "GET /stock?item={query} HTTP/1.1" {500 if fault else 200} -\n'
  write("server.log", log)
check: |
  from http.client import HTTPConnection

  server = subprocess.Popen(["python3", "server.py", "0"], stdout=subprocess.PIPE, text=True)
  try:
      port = int(server.stdout.readline().split()[-1])

      def get(query):
          connection = HTTPConnection("127.0.0.1", port, timeout=10)
          connection.request("GET", f"/stock?{query}")
          response = connection.getresponse()
          return response.status, json.load(response).get("shelves")

      assert get("item=nail&page=2") == (200, ["B7"])
      assert get("item=cr%C3%A8me") == (200, ["C3"])
      assert get("item=nail&page=last")[0] == get("page=1")[0] == 400
  finally:
      server.kill()
solution: |
  replace("server.py", '.encode("ascii")', ".encode()")
  replace(
      "server.py",
      "    start = ",
      '    if not query.get("page", "1").isdecimal():\n'
      '        return 400, {"error": "the page is a number"}\n    start = ',
  )
