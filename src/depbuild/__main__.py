from depbuild.cli import main

raise SystemExit(main())
