from mini_ork.cli.main import main

raise SystemExit(main())
