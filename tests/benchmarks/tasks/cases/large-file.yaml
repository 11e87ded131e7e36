about: Change one method in a file of 4,000 lines that repeat themselves
prompt: >-
  In @tariffs.py, parcels to zone 137 that weigh exactly as much as its limit are charged the heavy
  rate. They should get the light one, as in every other zone. Also raise that zone's insurance
  minimum to 450.
setup: |
  ZONE = '''

  class Zone{n}(Zone):
      """Parcels to zone {n}."""

      limit = {limit}

      def postage(self, grams):
          if grams <= 0:
              raise ValueError("a parcel has a weight")
          if grams {sign} self.limit:
              return {light}
          return {light} + (grams - self.limit) // 100 * 15 + {heavy}

      def insurance(self, value):
          return max(300, value // {share})

      def days(self, express):
          return {days} if express else {days} + 3
  '''
  text = '"""Postage in cents, by zone."""\n\n\nclass Zone:\n    limit = 0\n'
  for n in range(1, 211):
      figures = {"limit": 1000 + n % 7 * 250, "light": 400 + n, "heavy": 200 + n % 5 * 50}
      sign = "<" if n == 137 else "<="
      text += ZONE.format(n=n, sign=sign, share=50 + n % 3 * 25, days=1 + n % 4, **figures)
  write("tariffs.py", text)
check: |
  import tariffs

  zone = tariffs.Zone137()
  assert (zone.postage(2000), zone.postage(2001)) == (537, 837)
  assert (zone.insurance(1), zone.insurance(90_000)) == (450, 900)
  before, after = run("git show start:tariffs.py"), read("tariffs.py")
  assert after.split("class Zone137")[0] == before.split("class Zone137")[0]
  assert after.split("class Zone138")[1] == before.split("class Zone138")[1]
solution: |
  head, tail = read("tariffs.py").split("class Zone137")
  tail = tail.replace("grams < self", "grams <= self", 1).replace("max(300", "max(450", 1)
  write("tariffs.py", f"{head}class Zone137{tail}")
