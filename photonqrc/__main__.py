from photonqrc.cli.app import main

main()
