"""The writers of other tools' formats. `formats/writing.py` lists them, and imports one when it is asked for."""
