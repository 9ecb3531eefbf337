from weedsight.app.api import main

main()
