"""Where readings come from: Kafka, files and the simulator."""
