"""Namespaces as queues: their ResourceQuotas and LimitRanges, and the pods that those refuse."""
