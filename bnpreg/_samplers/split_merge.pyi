from bnpreg._samplers.blocked import Block, Rows
from bnpreg._samplers.experts.joint_normal import JointNormalExpert
from bnpreg._samplers.gates.categorical import CategoricalGate
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate

class SplitMerge(Block):
    def __init__(
        self,
        rows: Rows,
        gate: DirichletProcessGate,
        levels: CategoricalGate,
        expert: JointNormalExpert,
        n_proposals: int,
    ) -> None: ...
