from keyvet._cli.app import main

main()
