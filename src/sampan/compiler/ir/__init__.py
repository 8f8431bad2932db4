"""The one intermediate representation, and the ways to build, replay, print and verify it."""

from sampan.compiler.ir.builder import Builder
from sampan.compiler.ir.control import branch, loop
from sampan.compiler.ir.program import Node, Program, Value
from sampan.compiler.ir.replay import replay
from sampan.compiler.ir.verifier import verify
