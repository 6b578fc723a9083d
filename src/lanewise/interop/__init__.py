"""Other libraries' arrays and spellings. Each module is imported when a call first needs it."""
