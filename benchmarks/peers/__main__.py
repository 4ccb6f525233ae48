"""Usage: python -m peers JOB PEER INPUT_DIRECTORY OUTPUT_DIRECTORY"""

import sys

from peers import PEERS

job, peer_name, input_directory, output_directory = sys.argv[1:]
PEERS[job, peer_name](input_directory, output_directory)
