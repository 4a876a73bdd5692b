"""An ordinary program, for `make run`. It prints a result, and the most memory that it has had."""

import resource

rows = [{"id": i, "name": f"user{i}", "score": i / 2} for i in range(1_200_000)]
total = sum(row["id"] + len(row["name"]) for row in rows)
print(f"total {total}, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
