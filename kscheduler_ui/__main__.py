from kscheduler_ui.cli import main

main()
