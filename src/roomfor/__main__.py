"""python -m roomfor"""

from roomfor.cli.main import main

main(prog_name="roomfor")
