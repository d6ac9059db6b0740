from l3.cli.main import main

main()
