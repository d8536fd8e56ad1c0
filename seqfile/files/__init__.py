"""SequenceFiles by location: one file, a MapFile or a folder of parts, on any store."""

from seqfile.files.opening import open
from seqfile.files.parts import part_files
from seqfile.files.reading import FileReader, FolderReader
from seqfile.files.writing import FileWriter

__all__ = ["FileReader", "FileWriter", "FolderReader", "open", "part_files"]
