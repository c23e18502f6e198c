from arbiterd.main import main

main()
