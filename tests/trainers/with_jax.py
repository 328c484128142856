import os
import sys

import jax
from common import evaluation, report

import feedline as fl

loader = fl.Loader(evaluation().data, 4, to="jax", order="global")
address, rank = f"127.0.0.1:{os.environ['MASTER_PORT']}", int(sys.argv[3])
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
report(rank, steps=[batch["x"].tolist() for batch in loader])
