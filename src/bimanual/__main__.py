from bimanual.cli.main import main

main()
