"""`python -m uploader` is the `seqpack` command."""

from uploader.cli import main

raise SystemExit(main())
