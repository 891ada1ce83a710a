from tickpack.cli.main import main

main()
