"""The .hz archive: SequenceFile parts, an index and a manifest. docs/format.md describes the bytes."""
