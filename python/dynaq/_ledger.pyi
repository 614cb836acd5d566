from dynaq._fallback._ledger import Book as Book
