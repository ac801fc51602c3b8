from zono.cli import main

main()
