"""Other agents' formats, translated into Transom's own. Nothing here runs or writes anything."""
