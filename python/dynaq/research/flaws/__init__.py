"""Where does a gain come from? Asked before anything is called an edge (docs/flaws.md).

`record` lays out one symbol's prices beside what was held. Each check in `patterns`, `jumps` and
`foresight` looks for one flaw's signature, and says how much of the gain that flaw accounts for.
`inquiry` runs them, and weighs what they find.
"""
