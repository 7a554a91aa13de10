"""`python -m voxllr`"""

from voxllr.cli.main import main

main()
