from unsr_plugin.cli import main

main(prog_name="unsr")
