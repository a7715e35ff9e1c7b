from tubelet.cli.main import main

raise SystemExit(main())
