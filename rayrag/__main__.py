from rayrag.cli.main import main

raise SystemExit(main())
