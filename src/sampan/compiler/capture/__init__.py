"""Capturing Python as graphs: what both routes share, and the routes in `source` and `bytecode`."""

from sampan.compiler.capture.protocols.calls import CallingCapture as Capture
