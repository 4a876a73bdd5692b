quire_test(forecast SOURCES forecast.c inside.c traffic.c LIBRARIES test_support)
quire_test(forecast_trace SOURCES trace.c traffic.c LIBRARIES test_support sim_parts)
quire_test(forecast_threads SOURCES threads.c traffic.c LIBRARIES test_support LABELS threads)
