// NAME.cpp defines bind_NAME(), and tindra/_native.pyi describes what it adds. The tools' argument types come first.
TINDRA_BINDING(arguments)
TINDRA_BINDING(session)
TINDRA_BINDING(optimize)
TINDRA_BINDING(compile)
TINDRA_BINDING(graph_tools)
TINDRA_BINDING(operators)
TINDRA_BINDING(bench)
TINDRA_BINDING(verify)
