from weedsight.project import main

main()
