"""Run the command line as `python -m nearkin`."""

from nearkin.cli import main

raise SystemExit(main())
