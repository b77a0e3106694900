from fixedbp.cli import main

main(prog_name="fixedbp")
